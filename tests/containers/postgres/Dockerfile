# Debian's PostgreSQL, which stands in for the official image where none can be pulled.
ARG BASE
FROM ${BASE}
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql >/dev/null \
    && install -d -m 700 -o postgres -g postgres /var/lib/postgresql/data
COPY start /usr/local/bin/
STOPSIGNAL SIGINT
CMD ["start"]
