# base with VS Code for the browser, language servers for Python and TypeScript, and Python's debugger.
FROM base
USER root
ARG npm_config_cache=/tmp/npm npm_config_audit=false npm_config_fund=false npm_config_ignore_scripts=true
# Optimizing would take minutes, for code that is hardly run.
ARG CFLAGS="-O0 -w" CXXFLAGS="-O0 -w"
# This is the last code-server for Debian's Node. Its scripts would download programs from outside npm,
# so its native modules are compiled here, and it gets Debian's ripgrep.
RUN npm install --global code-server@4.100.3 pyright@1.1.414 typescript@7.0.2 \
    && cd /usr/local/lib/node_modules/code-server \
    && npm rebuild --ignore-scripts=false --build-from-source argon2 \
    && cd lib/vscode && npm install --omit=dev && (cd extensions && npm install --omit=dev) \
    && for module in node-pty native-watchdog @vscode/spdlog; do \
        node-gyp rebuild --silent --directory node_modules/$module || exit; done \
    && mkdir node_modules/@vscode/ripgrep/bin && ln -s /usr/bin/rg node_modules/@vscode/ripgrep/bin \
    && ln -s node_modules node_modules.asar \
    && ln -s code-linux.sh bin/remote-cli/code-server && ln -s browser-linux.sh bin/helpers/browser.sh \
    && npm install --prefix extensions/sandlot-python vscode-languageclient@9 \
    && find /usr/local/lib/node_modules \( -name '*.map' -o -name '*.o' \) -type f -delete \
    && rm -r /tmp/npm
# It gives up unless its second process has loaded within 10 s, which a busy machine does not manage.
RUN cd /usr/local/lib/node_modules/code-server/out/node \
    && sed -i 's/timeoutInterval = 10000;/timeoutInterval = 600000;/' wrapper.js && grep -q 600000 wrapper.js
RUN pip install --no-cache-dir debugpy==1.8.22
COPY images/builtin/ide-python /usr/local/lib/node_modules/code-server/lib/vscode/extensions/sandlot-python
USER user
