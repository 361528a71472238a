package peer;

import java.util.Map;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.DataBlockIndexType;
import org.rocksdb.HashLinkedListMemTableConfig;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/**
 * RocksDB set up for point lookups, many of which miss. Streams' own defaults stay where they suit:
 * a Bloom filter in each file, no compression, universal compaction and no write-ahead log.
 */
public final class RocksTuning implements RocksDBConfigSetter {
  /** One for all stores, so that memory goes to whichever is busy. It is taken only as used. */
  private static final Cache BLOCKS = new LRUCache(256L << 20);

  @Override
  public void setConfig(String store, Options options, Map<String, Object> configs) {
    BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
    table.setBlockCache(BLOCKS);
    // A hash in place of a binary search within each block.
    table.setDataBlockIndexType(DataBlockIndexType.kDataBlockBinaryAndHash);
    options.setTableFormatConfig(table);
    // Streams leaves the filter out of the last level, but every new key is a lookup that misses.
    options.setOptimizeFiltersForHits(false);
    // Four times the default, for fewer flushes and fewer files to look through.
    options.setWriteBufferSize(64L << 20);
    // One thread writes each store.
    options.setAllowConcurrentMemtableWrite(false);
    if (store.equals(Pipeline.KEYS) || store.equals(Pipeline.ACTIVITIES)) {
      // These are never scanned, so their memtable can be a hash table, which spares every get and
      // put the cache misses of a skip list. The prefix that it hashes is in effect the whole key,
      // and a full buffer has a key or two for each bucket.
      options.useCappedPrefixExtractor(256);
      options.setMemTableConfig(new HashLinkedListMemTableConfig().setBucketCount(500_000));
    }
  }

  @Override
  public void close(String store, Options options) {}
}
