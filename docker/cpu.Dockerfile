# From the repository's root: docker build -f docker/cpu.Dockerfile -t mmnmt:cpu .
FROM python:3.11-slim

# PyTorch's own CPU build, which is gigabytes smaller than the default one.
COPY constraints.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt \
    --index-url https://download.pytorch.org/whl/cpu torch

COPY pyproject.toml README.md /src/
COPY configs /src/configs
COPY mmnmt /src/mmnmt
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

WORKDIR /data
ENTRYPOINT ["mmnmt"]
