"""Files on a disk or in S3: durable writes, checksums and addresses."""
