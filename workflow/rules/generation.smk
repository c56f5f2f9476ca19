rule generate:
    """One model answers a slice of the prompts."""
    input:
        audit.inputs("responses"),
    output:
        receipt=touch(DONE / "responses/{model}-{shard}"),
    log:
        LOGS / "responses/{model}-{shard}.log",
    conda:
        audit.conda("responses")
    container:
        audit.container("responses")
    threads: audit.threads("responses")
    resources:
        **audit.resources("responses"),
    params:
        job=audit.command("responses"),
    shell:
        JOB
