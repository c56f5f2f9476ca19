"""The claims of a report: what is tested, the one rule that each must meet, and their joint test."""
