# base with TypeScript, Go, Rust, Java, C++, Ruby and R.
FROM base
USER root
ARG DEBIAN_FRONTEND=noninteractive
# Java's packages fail without the folder for their manual.
RUN mkdir -p /usr/share/man/man1 && apt-get update && apt-get install -y --no-install-recommends \
        g++ make pkg-config python3-dev node-typescript golang-go rustc cargo \
        default-jdk-headless maven ruby ruby-dev r-base-core \
    && apt-get clean
USER user
