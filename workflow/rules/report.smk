rule report:
    """Write the tables, the figures and report.html, then provenance.json."""
    input:
        audit.input("report"),
    output:
        audit.output("report"),
    log:
        audit.log("report"),
    retries: RETRIES
    threads: audit.threads("report")
    resources:
        **audit.resources("report"),
    run:
        audit.run(output, log, threads)
