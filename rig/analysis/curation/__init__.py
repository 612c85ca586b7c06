"""Tier 3: which episodes and batches teach a policy well."""
