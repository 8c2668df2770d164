//! The lineage explorer: a session behind pages on loopback.
