# From the repository's root: docker build -f docker/cpu.Dockerfile -t mmnmt:cpu .
FROM python:3.11-slim

# torch's default Linux build brings gigabytes of CUDA libraries.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt --index-url "$TORCH_INDEX" torch

COPY pyproject.toml README.md /src/
COPY configs /src/configs
COPY mmnmt /src/mmnmt
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

WORKDIR /data
ENTRYPOINT ["mmnmt"]
