# `snakemake NAME` makes a model's responses and labels, or a judge's labels.
TAKEN = "all prompts weights environment generate sample judge report other_table".split()

for entry in audit.names:

    rule:
        name:
            f"only_{entry}" if entry in TAKEN else entry
        input:
            lambda wildcards, entry=entry: audit.rows_of(entry),
