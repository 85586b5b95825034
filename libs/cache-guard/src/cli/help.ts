/** What `--help` prints. */
export const HELP = `Looks into a nestjs-cache-guard namespace in Redis, and invalidates it on every instance.

Usage: cache-guard COMMAND --namespace NAME [OPTIONS]

Commands:
  status                  Instances, entries by key prefix, tag records, filters and Redis's memory
  keys [PREFIX]           The keys that have a live entry, one to a line
  inspect KEY [--value]   Each variant of a key: its age, tags and tracked rows, or why it is a miss
  delete KEY...           Delete every variant of the keys
  invalidate-tag TAG...   Invalidate every entry that has one of the tags. pg:SCHEMA.TABLE is the tag
                          of every tracked entry that read the table
  clear --yes             Invalidate the whole namespace
  watch                   Print invalidations as they pass, until interrupted

Options:
  --redis URL             redis:// or rediss://, by default $REDIS_URL. Repeat it for more nodes or Sentinels
  --namespace NAME        The app's "namespace" option
  --key-prefix PREFIX     The "keyPrefix" of the app's ioredis options
  --cluster               The URL is a node of a Cluster
  --sentinel NAME         The URL is a Sentinel that watches the primary NAME. The URL's login is for the
                          primary; the Sentinel's own is $REDIS_SENTINEL_USERNAME and $REDIS_SENTINEL_PASSWORD
  --timeout DURATION      How long Redis may be silent; twice that while connecting. By default 3s
  --json                  Print JSON, for scripts
  -h, --help              Print this text
  --version               Print the package's version

Put -- before a key or tag that begins with a dash.

Exit codes: 0 done, 1 Redis failed or the result is incomplete, 2 wrong usage, 3 no such namespace`;
