# From the project's root: docker build --file deploy/Dockerfile --tag mcmc-runner .
FROM python:3.12-slim

# KubeRay's health probes use wget, and the cluster launcher uses ssh and rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY runner /source/runner
COPY samplers /source/samplers
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]"

RUN useradd --create-home mcmc
USER mcmc
WORKDIR /home/mcmc
CMD ["mcmc", "--help"]
