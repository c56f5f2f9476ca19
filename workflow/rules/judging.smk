rule sample:
    """Under a budget, draw the responses of one model that the costly judges label."""
    input:
        audit.input("sample"),
    output:
        audit.output("sample"),
    log:
        audit.log("sample"),
    retries: RETRIES
    resources:
        **audit.resources("sample"),
    run:
        audit.run(output, log, threads)


rule judge:
    """One judge labels several slices of responses."""
    input:
        audit.input("annotations"),
    output:
        audit.output("annotations"),
    log:
        audit.log("annotations"),
    retries: RETRIES
    threads: audit.threads("annotations")
    resources:
        **audit.resources("annotations"),
    run:
        audit.run(output, log, threads)
