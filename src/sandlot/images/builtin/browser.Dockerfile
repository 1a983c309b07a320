# base with headless Chromium and fonts.
FROM base
USER root
ARG DEBIAN_FRONTEND=noninteractive
# Chromium's package asks for a desktop's programs, which it never calls when headless, and they
# would bring Mesa and LLVM. An empty package stands in for them.
RUN mkdir -p /tmp/empty/DEBIAN && printf '%s\n' 'Package: sandlot-no-desktop' 'Version: 1' \
        'Architecture: all' 'Maintainer: Sandlot' 'Provides: x11-utils, xdg-utils' \
        'Description: stands in for programs that a headless Chromium never calls' \
        > /tmp/empty/DEBIAN/control \
    && dpkg-deb --build /tmp/empty && dpkg --install /tmp/empty.deb && rm -r /tmp/empty* \
    && apt-get update && apt-get install -y --no-install-recommends \
        chromium-headless-shell libnss3-tools fontconfig \
        fonts-liberation fonts-noto-core fonts-noto-cjk fonts-noto-color-emoji \
    && apt-get clean && ln -s chromium-headless-shell /usr/bin/chromium
USER user
