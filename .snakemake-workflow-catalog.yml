usage:
  mandatory-flags:
    desc: Install the package first with `make install`. Describe your cluster in profiles/slurm/site.yaml.
    flags: --profile slurm
  software-stack-deployment:
    conda: true
    apptainer: true
    apptainer+conda: false
  report: true
