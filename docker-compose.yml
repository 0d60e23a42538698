# One container:  docker compose up
#   its key:      docker compose exec foldwise cat /data/api-key
# A cluster:      docker compose --profile cluster up --scale worker=3
#   its key:      docker compose exec api cat /secrets/api-key

x-foldwise: &foldwise
  build: .
  init: true
  restart: unless-stopped

x-node: &node
  <<: *foldwise
  profiles: [cluster]
  environment:
    FOLDWISE_DATABASE_URL: postgresql://foldwise@postgres/foldwise
    FOLDWISE_STORAGE_URL: s3://foldwise
    FOLDWISE_API_KEY_FILE: /secrets/api-key
    PGPASSFILE: /secrets/pgpass
    AWS_ENDPOINT_URL: http://objects:8333
    AWS_SHARED_CREDENTIALS_FILE: /secrets/aws
    AWS_EC2_METADATA_DISABLED: "true"
  volumes: [secrets:/secrets]
  depends_on:
    postgres: { condition: service_healthy }
    objects: { condition: service_healthy }

x-after-secrets: &after-secrets
  profiles: [cluster]
  restart: unless-stopped
  depends_on:
    secrets: { condition: service_completed_successfully }

services:
  foldwise:
    <<: *foldwise
    profiles: ["", single] # The empty name matches when no profile is chosen.
    ports: ["127.0.0.1:8000:8000"]
    volumes: [data:/data]

  api:
    <<: *node
    command: [foldwise, serve, --no-worker]
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *node
    command: [foldwise, worker]
    healthcheck: { disable: true } # It has no port; /ready counts the living workers.

  postgres:
    <<: *after-secrets
    image: postgres:15
    environment:
      POSTGRES_USER: foldwise
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes: [postgres:/var/lib/postgresql/data, "secrets:/secrets:ro"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=foldwise]
      interval: 2s
      retries: 30

  objects:
    <<: *after-secrets
    image: chrislusf/seaweedfs:4.18
    # The S3 port checks keys. Its gRPC twin listens wherever it does, so that demands a certificate
    # which no other container uses. The rest stay on the container's own loopback.
    environment:
      WEED_GRPC_CA: /secrets/grpc.crt
      WEED_GRPC_S3_CERT: /secrets/grpc.crt
      WEED_GRPC_S3_KEY: /secrets/grpc.key
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -master.volumePreallocate=false
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -s3.config=/secrets/s3.json
    volumes: [objects:/data, "secrets:/secrets:ro"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 2s
      retries: 60

  # Makes random passwords on the first start, in the files that each program reads.
  secrets:
    build: .
    profiles: [cluster]
    working_dir: /secrets
    volumes: [secrets:/secrets]
    healthcheck: { disable: true }
    command:
      - sh
      - -euc
      - |
        [ -e grpc.crt ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
          -days 36500 -subj /CN=objects -keyout grpc.key -out grpc.crt 2>/dev/null
        chmod a+r grpc.key
        [ ! -e made ] || exit 0
        random() { python -c 'import secrets; print(secrets.token_hex(24))'; }
        password=$$(random) key=$$(random)
        echo "$$password" > postgres
        (umask 077; echo "*:*:*:foldwise:$$password" > pgpass)
        printf '[default]\naws_access_key_id=foldwise\naws_secret_access_key=%s\n' "$$key" > aws
        printf '{"identities": [{"name": "foldwise", "actions": ["Admin"], "credentials":
          [{"accessKey": "foldwise", "secretKey": "%s"}]}]}\n' "$$key" > s3.json
        touch made

volumes:
  data:
  postgres:
  objects:
  secrets:
