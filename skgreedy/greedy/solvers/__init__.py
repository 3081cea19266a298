"""Run a rule on all rows at once (`_batch`), or on a stream (`_online`)."""
