#include "queue/queue_pool.h"

#include <algorithm>
#include <limits>

#include "memory_store.h"

namespace streams::queue {
namespace {

using Appended = QueuePool::Appended;
using Read = QueuePool::Read;

constexpr std::size_t kPoolPages = 16;
constexpr std::uint32_t kDatabase = 5;
constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

LaneOutline outline(std::int32_t id, std::int32_t queue_id = 1, std::int32_t subscriber_count = 1) {
  LaneOutline lane;
  lane.key = {kDatabase, id};
  lane.id = id;
  lane.queue_id = queue_id;
  for (std::int32_t i = 0; i < subscriber_count; ++i) lane.subscribers.emplace_back().id = i;
  return lane;
}

BatchHeader next_header(const Lane& lane) {
  return {.follows = lane.position.boundary(), .end_scn = Scn{raw(lane.position.boundary()) + 1}};
}

struct Queues {
  explicit Queues(const std::vector<LaneOutline>& outlines) {
    pool.initialize();
    EXPECT_TRUE(pool.mirror(kDatabase, outlines));
  }

  Lane& lane(std::int32_t id) { return *pool.find({kDatabase, id}); }

  Appended offer(Lane& to, BatchHeader header, std::size_t size, std::uint64_t max_spill_bytes = kNoLimit) {
    offered = random.bytes(size);
    header.length = static_cast<std::uint32_t>(size);
    write_header(offered, header);
    Appended outcome = pool.append(to, offered, header, max_spill_bytes, std::nullopt);
    while (outcome == Appended::Again) {
      outcome = pool.append(to, offered, header, max_spill_bytes, DiskSpace{disk_bytes - store.size(), disk_bytes});
    }
    return outcome;
  }

  Appended offer(Lane& to, std::size_t size = 100, std::uint64_t max_spill_bytes = kNoLimit) {
    return offer(to, next_header(to), size, max_spill_bytes);
  }

  void fill(Lane& to, std::uint64_t max_spill_bytes) {
    for (int i = 0; i < 100 && !to.is_paused; ++i) offer(to, kPageBytes, max_spill_bytes);
    ASSERT_TRUE(to.is_paused);
  }

  void consume_all(Lane& from) {
    for (Subscriber& subscriber : from.subscribers()) subscriber.committed = {from.position.boundary(), from.log.tail};
    pool.release(from);
  }

  Random random{1};
  std::uint64_t disk_bytes = std::uint64_t{1} << 40U;
  std::string offered;
  MemoryStore store;
  std::vector<char> memory = std::vector<char>(QueuePool::bytes_for(kPoolPages));
  QueuePool pool{memory.data(), kPoolPages, store};
};

TEST(QueuePool, EverySubscriberReadsEveryBatchThroughSpillAndFlowControl) {
  constexpr std::uint64_t kLimit = 4 * kPageBytes;
  int refusals = 0;
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(cat("seed ", seed));
    Random random(seed);
    Queues queues({outline(0, 1, 1), outline(1, 1, 3), outline(2, 2, 2)});
    // The batch at index N ends at SCN N + 1.
    std::array<std::vector<std::string>, 3> models;
    std::string batch;
    for (int step = 0; step < 600; ++step) {
      Lane& lane = queues.lane(static_cast<std::int32_t>(random.below(3)));
      auto& model = models[lane.id];
      if (random.one_in(3)) {
        std::uint64_t on_disk = 0;
        for (const Lane& other : queues.pool.lanes()) {
          if (other.queue_id == lane.queue_id) on_disk += other.log.spilled_bytes();
        }
        const bool has_room = on_disk < kLimit || lane.log.head == lane.log.tail;
        const std::size_t size = random.one_in(40) ? kMaxBatchBytes : 53 + random.below(2 * kPageBytes);
        ASSERT_EQ(queues.offer(lane, size, kLimit), has_room ? Appended::Yes : Appended::NoRoom);
        if (has_room) model.push_back(queues.offered);
        refusals += has_room ? 0 : 1;
        continue;
      }
      Bookmark& place = lane.subscribers()[random.below(lane.subscriber_count)].committed;
      const bool has_more = raw(place.scn) < model.size();
      ASSERT_EQ(queues.pool.read(lane, place.offset, batch), has_more ? Read::Batch : Read::Nothing);
      if (!has_more) continue;
      ASSERT_TRUE(batch == model[raw(place.scn)]);
      place = {Scn{raw(place.scn) + 1}, place.offset + batch.size()};
      queues.pool.release(lane);
    }
    for (Lane& lane : queues.pool.lanes()) {
      queues.consume_all(lane);
      EXPECT_EQ(lane.log.head, lane.log.tail);
    }
    EXPECT_EQ(queues.store.size(), 0U);
  }
  EXPECT_GT(refusals, 0);
}

TEST(QueuePool, DuplicatesAndGapsLeaveTheLaneAlone) {
  Queues queues({outline(1)});
  Lane& lane = queues.lane(1);
  queues.offer(lane, 100);
  EXPECT_EQ(queues.offer(lane, {.end_scn = Scn{1}}, 100), Appended::Duplicate);
  EXPECT_EQ(failure_of([&] { queues.offer(lane, {.follows = Scn{2}, .end_scn = Scn{3}}, 100); }).sqlstate,
            sqlstate::kGap);
  EXPECT_EQ(lane.log.tail, 100U);
  EXPECT_EQ(lane.position.boundary(), Scn{1});
}

TEST(QueuePool, LargestLaneSpills) {
  Queues queues({outline(1), outline(2)});
  queues.offer(queues.lane(1), kMaxBatchBytes);
  queues.offer(queues.lane(2), 3 * kPageBytes);
  EXPECT_EQ(queues.lane(1).log.spilled_bytes(), kPageBytes);
  EXPECT_EQ(queues.lane(2).log.spilled_bytes(), 0U);
}

TEST(QueuePool, BatchCanBeOfferedAgainAfterAFullDisk) {
  Queues queues({outline(1)});
  Lane& lane = queues.lane(1);
  queues.offer(lane, kMaxBatchBytes);
  queues.store.is_full = true;
  EXPECT_THROW(queues.offer(lane, kMaxBatchBytes), Failure);
  queues.store.is_full = false;
  EXPECT_EQ(queues.offer(lane, kMaxBatchBytes), Appended::Yes);
  EXPECT_EQ(lane.position.boundary(), Scn{2});
  EXPECT_EQ(lane.log.tail, 2 * kMaxBatchBytes);
}

TEST(QueuePool, OldestTransactionIsExemptFromFlowControl) {
  Queues queues({outline(1)});
  Lane& lane = queues.lane(1);
  for (std::uint32_t part = 0; part < 40; ++part) {
    ASSERT_EQ(queues.offer(lane, {.is_continued = part < 39, .end_scn = Scn{1}, .part = part}, kPageBytes, 1),
              Appended::Yes);
  }
  EXPECT_GT(lane.log.spilled_bytes(), 0U);
  EXPECT_EQ(queues.offer(lane, 100, 1), Appended::NoRoom);
}

TEST(QueuePool, BacklogLeavesMostOfTheDiskAndSomeOfTheMemory) {
  Queues queues({outline(1), outline(2)});
  queues.disk_bytes = 50 * kPageBytes;
  queues.fill(queues.lane(1), kNoLimit);
  EXPECT_TRUE(queues.lane(1).is_short_of_disk);
  EXPECT_EQ(queues.store.size(), 10 * kPageBytes);
  EXPECT_EQ(queues.offer(queues.lane(2), kPageBytes), Appended::Yes);
  EXPECT_EQ(queues.store.size(), 10 * kPageBytes);
}

TEST(QueuePool, TransactionThatIsBeingReadMayTakeAllButTheMargin) {
  Queues queues({outline(1)});
  Lane& lane = queues.lane(1);
  queues.disk_bytes = 50 * kPageBytes;
  std::uint32_t part = 0;
  const auto fill = [&] {
    while (queues.offer(lane, {.is_continued = true, .end_scn = Scn{1}, .part = part}, kPageBytes) == Appended::Yes)
      ++part;
  };
  fill();
  EXPECT_EQ(queues.store.size(), 10 * kPageBytes);
  lane.subscribers()[0].read_offset = kNoLimit;
  fill();
  EXPECT_EQ(queues.store.size(), 44 * kPageBytes);
}

TEST(QueuePool, PausedPublisherWakesWhenAnotherLaneOfItsQueueMakesRoom) {
  for (const bool is_removed : {false, true}) {
    Queues queues({outline(1), outline(2)});
    Lane& paused = queues.lane(2);
    queues.fill(queues.lane(1), kPageBytes);
    queues.fill(paused, kPageBytes);
    paused.publisher_waiter = Waiter{7};
    if (is_removed) {
      queues.pool.mirror(kDatabase, std::array{outline(2)});
    } else {
      queues.consume_all(queues.lane(1));
    }
    EXPECT_EQ(queues.pool.woken(), std::vector{Waiter{7}});
    EXPECT_EQ(queues.offer(paused, 100, kPageBytes), Appended::Yes);
    EXPECT_FALSE(paused.is_paused);
  }
}

TEST(QueuePool, WaitingSubscriberIsWokenOnce) {
  Queues queues({outline(1, 1, 2)});
  Lane& lane = queues.lane(1);
  lane.subscribers()[1].waiter = Waiter{7};
  queues.offer(lane);
  queues.offer(lane);
  EXPECT_EQ(queues.pool.woken(), std::vector{Waiter{7}});
}

TEST(QueuePool, StoredBatchesLeaveMemoryButCountAgainstTheLimit) {
  Queues queues({outline(1)});
  Lane& lane = queues.lane(1);
  queues.offer(lane, 100);
  queues.offer(lane, 100);
  queues.pool.note_stored(lane, {Scn{1}, 100}, 100, LocalLsn{50});
  std::string batch;
  EXPECT_EQ(queues.pool.read(lane, 0, batch), Read::InQueueTable);
  EXPECT_EQ(queues.pool.read(lane, 100, batch), Read::Batch);
  EXPECT_EQ(queues.offer(lane, 100, 100), Appended::NoRoom);
  EXPECT_EQ(lane.acknowledge(LocalLsn{49}), kNoScn);
  EXPECT_EQ(lane.acknowledge(LocalLsn{50}), Scn{1});
}

TEST(QueuePool, AfterARestartTheLaneGoesOnFromTheCatalogOnceThatIsDurable) {
  for (const Scn floor : {Scn{10}, Scn{30}}) {
    LaneOutline saved = outline(1);
    saved.floor = floor;
    saved.stored = {Scn{20}, 5000};
    saved.read_at = LocalLsn{50};
    Queues queues({saved});
    Lane& lane = queues.lane(1);
    EXPECT_EQ(lane.position.boundary(), std::max(floor, Scn{20}));
    EXPECT_EQ(lane.log.tail, 5000U);
    EXPECT_EQ(lane.acknowledge(LocalLsn{49}), kNoScn);
    EXPECT_EQ(lane.acknowledge(LocalLsn{50}), lane.position.boundary());
  }
}

TEST(QueuePool, MirrorClosesOnlyItsOwnDatabasesLanes) {
  Queues queues({outline(1)});
  LaneOutline elsewhere = outline(1);
  elsewhere.key.database = kDatabase + 1;
  queues.pool.mirror(kDatabase + 1, std::array{elsewhere});
  queues.fill(queues.lane(1), kPageBytes);
  queues.lane(1).subscribers()[0].waiter = Waiter{7};

  queues.pool.mirror(kDatabase, {});
  EXPECT_EQ(queues.pool.find({kDatabase, 1}), nullptr);
  EXPECT_NE(queues.pool.find(elsewhere.key), nullptr);
  EXPECT_EQ(queues.store.size(), 0U);
  EXPECT_EQ(queues.pool.woken(), std::vector{Waiter{7}});
}

TEST(QueuePool, LaneBeyondTheLimitOpensWhenAnotherCloses) {
  std::vector<LaneOutline> outlines;
  for (std::size_t id = 0; id <= kMaxLanes; ++id) outlines.push_back(outline(static_cast<std::int32_t>(id)));
  Queues queues({});
  EXPECT_FALSE(queues.pool.mirror(kDatabase, outlines));
  EXPECT_EQ(queues.pool.find(outlines.back().key), nullptr);
  EXPECT_TRUE(queues.pool.mirror(kDatabase, std::span(outlines).subspan(1)));
  EXPECT_NE(queues.pool.find(outlines.back().key), nullptr);
}

}  // namespace
}  // namespace streams::queue
