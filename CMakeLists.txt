# Builds the code that needs no server, its unit tests, and the module, file by file. Installing is PGXS's job.

cmake_minimum_required(VERSION 3.20)
project(pg_streams VERSION 1.1 LANGUAGES CXX)

option(PG_STREAMS_MODULE "Build the server module, which needs PostgreSQL's headers" ON)
option(BUILD_TESTING "Build the unit tests, which need GoogleTest" ON)
option(PG_STREAMS_FUZZERS "Build the libFuzzer targets, which need Clang" OFF)
option(WERROR "Make warnings errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The server's inline functions rely on the last two.
add_compile_options(-Wall -Wextra $<$<BOOL:${WERROR}>:-Werror> -fwrapv -fno-strict-aliasing)

find_path(BOOST_INCLUDE_DIR boost/container/small_vector.hpp REQUIRED)
find_path(LZ4_INCLUDE_DIR lz4.h REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)

# A file needs the server if it includes pg/server.h. The others are built without the server's headers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source ${sources})
  file(STRINGS ${source} server_include REGEX "^#include \"pg/server.h\"")
  if(server_include)
    list(APPEND module_sources ${source})
  else()
    list(APPEND core_sources ${source})
  endif()
endforeach()

# Leaves streams::crc32c to whatever links it: the module has the server's, the tests their own.
add_library(streams_core STATIC ${core_sources})
target_include_directories(streams_core PUBLIC src)
target_include_directories(streams_core SYSTEM PUBLIC ${BOOST_INCLUDE_DIR} ${LZ4_INCLUDE_DIR})
target_link_libraries(streams_core PUBLIC ${LZ4_LIBRARY})

if(BUILD_TESTING)
  enable_testing()
  find_package(GTest CONFIG REQUIRED)
  include(GoogleTest)

  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS test/unit/*.cpp)
  add_executable(unit_tests ${test_sources})
  target_include_directories(unit_tests PRIVATE test/unit)
  target_link_libraries(unit_tests PRIVATE streams_core GTest::gmock GTest::gtest_main)
  target_precompile_headers(unit_tests PRIVATE <gtest/gtest.h>)
  gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endif()

if(PG_STREAMS_FUZZERS)
  target_compile_options(streams_core PUBLIC -fsanitize=fuzzer-no-link)
  foreach(fuzzer batch_fuzzer names_fuzzer pgoutput_fuzzer)
    add_executable(${fuzzer} test/fuzz/${fuzzer}.cpp test/unit/checksum.cpp)
    target_link_libraries(${fuzzer} PRIVATE streams_core -fsanitize=fuzzer)
  endforeach()
endif()

if(PG_STREAMS_MODULE)
  find_program(PG_CONFIG pg_config REQUIRED)
  foreach(folder includedir includedir-server libdir)
    execute_process(COMMAND ${PG_CONFIG} --${folder} OUTPUT_VARIABLE pg_${folder}
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  find_library(PQ_LIBRARY pq HINTS ${pg_libdir} NO_CACHE REQUIRED)

  add_library(pg_streams MODULE ${module_sources})
  set_target_properties(pg_streams PROPERTIES PREFIX "")
  target_include_directories(pg_streams SYSTEM PRIVATE ${pg_includedir-server} ${pg_includedir})
  target_compile_options(pg_streams PRIVATE -idirafter${PROJECT_SOURCE_DIR}/src/pg/fallback)
  target_precompile_headers(pg_streams PRIVATE src/pg/server.h)
  target_link_libraries(pg_streams PRIVATE streams_core ${PQ_LIBRARY})
endif()
