# frozen_string_literal: true

# Writes and reads through redis-rb's Sentinel mode.
require_relative "rounds"

sentinels = ENV.fetch("SENTINELS").split.map { |address| %i[host port].zip(address.split(":")).to_h }
client = Redis.new(url: "redis://mymaster/1", sentinels: sentinels)
repeat do |n|
  client.set("redis-rb", n)
  expect n.to_s, client.get("redis-rb")
  say "port #{client.info('server')['tcp_port']}"
end
