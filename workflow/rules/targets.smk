# `snakemake NAME` makes a model's responses and labels, or a judge's labels.
for entry in audit.names:

    rule:
        name:
            f"only_{entry}" if workflow.is_rule(entry) else entry
        input:
            lambda wildcards, entry=entry: audit.rows_of(entry),
