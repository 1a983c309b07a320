# base with a running Docker, Compose and buildx, in a microVM.
# runtime: microvm
# start: sudo /opt/sandlot/docker/start.sh
# ready: curl -fs --unix-socket /run/docker.sock http://docker/_ping
FROM base
USER root
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        docker.io docker-cli docker-compose docker-buildx e2fsprogs fuse3 kmod mount strace \
    && apt-get clean && usermod --append --groups docker user \
    && rm -rf /usr/lib/modules && ln -s /dev/.sandlot/system/lib/modules /usr/lib/modules
COPY images/builtin/docker /opt/sandlot/docker
RUN chmod +x /opt/sandlot/docker/start.sh && install -Dm644 /opt/sandlot/docker/daemon.json /etc/docker/daemon.json
USER user
