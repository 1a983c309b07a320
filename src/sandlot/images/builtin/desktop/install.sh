# Puts this folder's settings in place, as defaults that each user can override.
channels=/etc/xdg/xfce4/xfconf/xfce-perchannel-xml
cp xfwm4.xml xfce4-desktop.xml xfce4-keyboard-shortcuts.xml $channels
cp panel.xml /etc/xdg/xfce4/panel/default.xml
cp panel.xml $channels/xfce4-panel.xml
cat XTerm >> /etc/X11/app-defaults/XTerm
cp chromium.sh /etc/chromium.d/sandlot
install -D -m 644 chromium.json /etc/chromium/policies/managed/sandlot.json
printf '%s\n' TerminalEmulator=xterm WebBrowser=chromium FileManager=thunar > /etc/xdg/xfce4/helpers.rc
rm /usr/share/applications/xfce4-mail-reader.desktop /usr/share/applications/xfce4-session-logout.desktop
# Programs that were written for E2B's desktop launch the browser by this name.
sed 's/^\[Desktop Entry\]$/&\nNoDisplay=true/; /^MimeType=/d' /usr/share/applications/chromium.desktop \
    > /usr/share/applications/google-chrome.desktop
ln -s chromium /usr/bin/google-chrome
gcc -shared -fPIC -o /usr/local/lib/sandlot-dev-tty.so dev_tty.c
printf '%s\n' '#!/bin/sh' 'LD_PRELOAD=/usr/local/lib/sandlot-dev-tty.so exec /usr/bin/xterm "$@"' > /usr/local/bin/xterm
chmod +x /usr/local/bin/xterm
ln -s xterm /usr/local/bin/x-terminal-emulator
