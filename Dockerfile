FROM python:3.11-slim

# The fast forward pass is compiled at the first start, for the processor that it runs on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# torch has a layer of its own, so that a change to the source does not download it again.
# TORCH_INDEX can name an index with another build: a smaller one without CUDA, or an older CUDA.
ARG TORCH_INDEX=""
COPY constraints.txt /src/
RUN pip install --no-cache-dir ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} \
    --constraint /src/constraints.txt torch

# Such as "[ray]".
ARG EXTRAS=""
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src$EXTRAS"

RUN useradd --uid 10001 --create-home samplecord \
    && install --directory --owner samplecord --group samplecord /data /models
USER 10001
ENV SAMPLECORD_DATA_DIR=/data HF_HOME=/models XDG_CACHE_HOME=/models/cache
VOLUME ["/data", "/models"]

# A config mounted as /config/samplecord.toml is read from here.
WORKDIR /config
ENTRYPOINT ["samplecord"]
CMD ["run"]
