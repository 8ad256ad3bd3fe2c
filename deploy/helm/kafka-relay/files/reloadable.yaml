# The keys that onConfigChange: reload leaves out of the pods' checksum. A test compares them with the relay's settings.
top: [dead_letter, drain_timeout, error_limit, on_error, ordering, rate_limit, routes, skip_records, sync, topics, transaction_timeout, transforms, workers]
source: [commit_interval, exclude_pattern, rack, start, topic_pattern, topics]
destination: [allow_mismatch, batch_size, compression, create_topics, linger, new_topics, partitioning, shared, topic]
