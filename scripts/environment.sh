# Sourced by the scripts beside it. Sets $root and $python, and defines `prepare GROUP...`.
root=$(dirname "$(dirname "$(readlink -f "$0")")")
python=$root/.venv/bin/python

prepare() {
    if [ -x "$python" ] && [ -e "$root/.venv/venv.stamp" ]; then
        "$python" -I -S "$root/scripts/bootstrap.py" "$@"
        return
    fi
    for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" "$root/scripts/bootstrap.py" "$@"
            return
        fi
    done
    echo "Sandlot needs Python 3.11 or later, and there is none on PATH." >&2
    return 1
}
