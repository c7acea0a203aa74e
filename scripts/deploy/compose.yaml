# Three masters and three replicas:
#   SHOAL_PASSWORD=... docker compose -f scripts/deploy/compose.yaml up
# Any Redis client can use localhost:6380, which is node1's proxy port. A cluster client on port 6379
# is redirected to the nodes' own addresses, so it must be on this project's network.
# The dashboard is at http://localhost:8080, for the user default.
name: shoal

x-node: &node
  image: shoal
  pull_policy: never
  command:
    - serve
    - --bind=0.0.0.0
    - --dir=/data
    - --join=node1,node2,node3,node4,node5,node6
    - --cluster-masters=3
    - --cluster-replicas=1
    - --http-port=8080
    - --proxy-port=6380
  environment:
    SHOAL_REQUIREPASS: ${SHOAL_PASSWORD:?set SHOAL_PASSWORD}
  mem_limit: 512m # maxmemory follows it
  restart: unless-stopped
  stop_grace_period: 30s

services:
  node1:
    <<: *node
    build: {context: ../.., dockerfile: scripts/deploy/Dockerfile}
    volumes: ["node1:/data"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:6380:6380"]
  node2: {<<: *node, volumes: ["node2:/data"]}
  node3: {<<: *node, volumes: ["node3:/data"]}
  node4: {<<: *node, volumes: ["node4:/data"]}
  node5: {<<: *node, volumes: ["node5:/data"]}
  node6: {<<: *node, volumes: ["node6:/data"]}

volumes: {node1: {}, node2: {}, node3: {}, node4: {}, node5: {}, node6: {}}
