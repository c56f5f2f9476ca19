rule generate:
    """One model answers a slice of the prompts."""
    input:
        audit.input("responses"),
    output:
        audit.output("responses"),
    log:
        audit.log("responses"),
    retries: RETRIES
    threads: audit.threads("responses")
    resources:
        **audit.resources("responses"),
    run:
        audit.run(output, log, threads)
