// What the dashboard reads of the JSON under /api/. The Go types that it mirrors are named beside each.

/** overview.Overview */
interface Cluster {
  time_ms: number;
  seen_by: string;
  slots_served: number;
  hosts: number;
  zones: number;
  warnings: string[];
  shards: Shard[];
  databases: { database: number; keys: number; slot: number; shard: string }[];
  hot_keys: { key: string; database: number; shard: string; reads_per_sec: number; writes_per_sec: number; share: number; hot_by: string[] }[];
}

/** overview.Shard */
interface Shard {
  id: string;
  slots: { first: number; last: number }[];
  slot_count: number;
  served: boolean;
  witness: string;
  nodes: ClusterNode[];
}

/** overview.Node */
interface ClusterNode {
  id: string;
  addr: string;
  zone: string;
  role: string;
  spare: boolean;
  state: string;
  lag: number;
  keys: number;
  memory: number;
  used_memory?: number;
  maxmemory: number;
  ops_per_sec: number;
}

/** events.Entry */
interface LogEntry {
  time: string;
  kind: string;
  node: string;
  detail: string;
}

/** charts.Point */
interface Point {
  time_ms: number;
  span_ms: number;
  commands_per_sec: number | null;
  hit_ratio: number | null;
  p99_seconds: number | null;
  memory: number;
  keys: number | null;
  nodes_down: number;
  slots_unserved: number;
}

/** capacity.Amount */
interface Amount {
  keys: number;
  bytes: number;
  no_ttl_bytes: number;
}

/** capacity.Keys */
interface KeySample extends Amount {
  time_ms: number;
  missing: string[];
  sampled: number;
  prefixes: (Amount & { prefix: string; database: number })[];
  other: Amount;
  biggest: { key: string; database: number; type: string; bytes: number; ttl_ms: number }[];
}

/** capacity.Sizing */
interface Sizing {
  missing: string[];
  points: { factor: number; hit_ratio: number; memory: number }[];
  reads: number;
  unlimited: boolean;
}
