# base with Chromium and fonts.
FROM base
USER root
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        chromium libnss3-tools fonts-liberation fonts-noto-core fonts-noto-cjk fonts-noto-color-emoji \
    && apt-get clean
USER user
