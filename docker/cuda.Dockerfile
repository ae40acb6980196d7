# From the repository's root: docker build -f docker/cuda.Dockerfile -t mmnmt:cuda .
# Run it with `--gpus all`. torch's default Linux build brings the CUDA libraries, and the host the driver.
FROM python:3.11-slim
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

# torch sends some products to Triton, which compiles its launchers with a C compiler when they first run.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*

COPY constraints.txt pyproject.toml README.md /src/
COPY configs /src/configs
COPY mmnmt /src/mmnmt
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

WORKDIR /data
ENTRYPOINT ["mmnmt"]
