# From the repository's root: docker build -f docker/cpu.Dockerfile --build-arg TORCH_INDEX=... -t mmnmt:cpu .
FROM python:3.11-slim

# Name PyTorch's CPU index here, since the default Linux build brings gigabytes of CUDA libraries.
ARG TORCH_INDEX
COPY constraints.txt /src/
RUN pip install --no-cache-dir --constraint /src/constraints.txt ${TORCH_INDEX:+--index-url $TORCH_INDEX} torch

COPY pyproject.toml README.md /src/
COPY configs /src/configs
COPY mmnmt /src/mmnmt
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

WORKDIR /data
ENTRYPOINT ["mmnmt"]
