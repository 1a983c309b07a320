# start.sh FOLDER REQUEST FLAG...: starts Chromium in the background, and returns once it has
# answered REQUEST on its DevTools pipe. That pipe stays open for as long as Chromium runs.
folder=$1 request=$2
shift 2

for name in "${CHROME_BIN:-}" chromium chromium-browser google-chrome \
    chromium-headless-shell chrome-headless-shell headless-shell; do
    program=$(command -v "$name") && break
done
[ -n "$program" ] || exit 127
mkdir -p "$folder" && cd "$folder" || exit

# The first lock serializes starts. Chromium inherits the second, which shows whether it is running.
exec 8> starting 9> running
flock 8 2> /dev/null
flock -n 9 2> /dev/null
[ $? != 1 ] || exit 0

# Chromium ignores the system's CA bundle, and takes extra authorities only from NSS's database.
rm -rf .pki requests replies profile/Singleton*
added=/usr/local/share/ca-certificates/sandlot.crt
if command -v certutil > /dev/null && mkdir -p .pki/nssdb; then
    count=0
    while read -r line; do
        case $line in *BEGIN*)
            count=$((count + 1))
            echo "-A -n added-$count -t C,, -a -i .pki/$count.pem"
        esac
        echo "$line" >> .pki/$count.pem
    done < $added > .pki/batch
    certutil -d sql:.pki/nssdb -N --empty-password && certutil -d sql:.pki/nssdb -B -i .pki/batch
fi > /dev/null 2>&1

# Though headless, it would try to draw through that display, and never finish a frame without one.
unset DISPLAY

mkfifo requests replies || exit
exec 3<> requests
printf '%s\0' "$request" >&3
# Chromium holds a read end too, so that a reply which nobody reads is no error.
HOME=$folder "$program" --user-data-dir="$folder/profile" "$@" \
    < /dev/null > log 2>&1 4> replies 5< replies 8>&- &
[ -n "$(head -c 1 replies)" ] || { tail -c 1500 log >&2; exit 1; }
