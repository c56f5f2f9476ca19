# These run on the submit host, since compute nodes may have no network.


rule prompts:
    """Download a benchmark and turn it into a prompt table."""
    input:
        audit.inputs("prompts"),
    output:
        receipt=touch(DONE / "prompts/{benchmark}-{version}"),
    log:
        LOGS / "prompts/{benchmark}-{version}.log",
    localrule: True
    conda:
        "../../envs/controller.yaml"
    params:
        job=audit.command("prompts"),
    shell:
        JOB


rule weights:
    """Download a model, and pin the commit that its name resolves to."""
    input:
        audit.inputs("weights"),
    output:
        receipt=touch(DONE / "weights/{model}-{version}"),
    log:
        LOGS / "weights/{model}-{version}.log",
    localrule: True
    conda:
        "../../envs/controller.yaml"
    params:
        job=audit.command("weights"),
    shell:
        JOB


rule environment:
    """Install an engine from its pins in envs/."""
    input:
        audit.inputs("environment"),
    output:
        receipt=touch(DONE / "environment/{engine}-{version}"),
    log:
        LOGS / "environment/{engine}-{version}.log",
    localrule: True
    conda:
        "../../envs/controller.yaml"
    params:
        job=audit.command("environment"),
    shell:
        JOB
