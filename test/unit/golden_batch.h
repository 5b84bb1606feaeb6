#pragma once

#include <string>

namespace streams::format {

inline std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2) bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  return bytes;
}

// A version 1 batch with every kind of record and value. Queue tables outlive upgrades, so every later release must
// read it: never edit it, add another.
inline std::string golden_batch() {
  return from_hex(
      "2801000001000200"                                    // length, version, flags
      "00010000010000000004000001000000"                    // follows, end
      "0000000007000000d00700000000000002000000"            // part, changes, time, transactions
      "94ffbfca998c9fa6"                                    // checksums
      "01ac024e"                                            // one table, number 300
      "0455544638"                                          // encoding
      "0202687205656d705f3102687203656d70"                  // lineage
      "ddccbbaa001000000001000000"                          // bound, whole rows, captured from
      "02"                                                  // columns
      "0269640a70675f636174616c6f6704696e7434ffffffff03"    // binary key
      "046d6f6f6402687204776f72640e00000004"                // generated text
      "0ebc0200000002000001000000e803000000000000"          // transaction 700
      "21ac021001000001000000080000000101"                  // insert
      "72ac022001000001000000012a080000000100080000000202"  // tagged update of the key
      "0f05036861700f05027079"                              // two pieces
      "22ac023001000001000000080000000203"                  // the update that takes them
      "0ebd0200000003000001000000d007000000000000"          // transaction 701
      "13ac021002000001000000080000000200"                  // delete
      "04ac022002000001000000"                              // truncate
      "05ac023002000001000000"                              // truncate, restarting identity
      "06ac020003000001000000");                            // missed
}

// What version 2 adds to descriptions.
inline std::string golden_batch_of_version_2() {
  return from_hex(
      "e200000002000000"                                        // length, version, flags
      "00010000010000000004000001000000"                        // follows, end
      "0000000002000000e80300000000000001000000"                // part, changes, time, transactions
      "1843eec0d5413184"                                        // checksums
      "020162"                                                  // two tables; number 1
      "04555446380202687205656d705f3102687203656d70"            // encoding, lineage
      "0000000008"                                              // bound, truncated rows follow
      "0503"                                                    // other values and reload, 3 parts
      "010a2431204953204e554c4c0103706179"                      // one partition constraint
      "01072431203c2024320202696403706179"                      // one subset
      "1000000001000000"                                        // captured from
      "01037061790a70675f636174616c6f67056d6f6e6579ffffffff39"  // one column: binary, finite intervals, 2 digits
      "021e"                                                    // number 2
      "04555446380102687203656d70"                              // encoding, lineage
      "0000000010027b7d"                                        // bound, an event
      "100000000100000000"                                      // captured from, no columns
      "0ebc0200000002000001000000e803000000000000"              // transaction 700
      "04011001000001000000"                                    // truncate
      "06022001000001000000");                                  // missed
}

}  // namespace streams::format
