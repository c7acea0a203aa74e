# frozen_string_literal: true

# Makes every kind of call to Rails' cache.
require "active_support"
require "active_support/cache"
require "active_support/core_ext/numeric/time"
require_relative "rounds"

# The store hides errors, and answers as if it were empty. Each round ends by raising them.
hidden = []
note = ->(exception:, **) { hidden << exception }
cache = ActiveSupport::Cache.lookup_store(:redis_cache_store, url: ENV.fetch("REDIS_URL"), error_handler: note)
kept = (1..30).to_h { |i| ["kept:#{i}", [i]] }

cache.write_multi(kept)
repeat do |n|
  key = "key:#{n}"
  expect "made", cache.fetch(key, expires_in: 600) { "made" }
  expect "made", cache.fetch(key) { "made again" }
  expect false, cache.write(key, "other", unless_exist: true)
  cache.write(key, { n: n })
  expect({ n: n }, cache.read(key))
  cache.delete(key)
  expect false, cache.exist?(key)
  expect 5, cache.increment(key, 5, expires_in: 600)
  expect 4, cache.decrement(key)

  many = (1..10).to_h { |i| ["#{key}:#{i}", i] }
  cache.write_multi(many)
  expect many.merge(kept), cache.read_multi(*many.keys, *kept.keys)
  expect 5, cache.delete_multi(many.keys.first(5))
  cache.delete_matched("key:*")
  expect({}, cache.read_multi(*many.keys))
  expect many, cache.fetch_multi(*many.keys, expires_in: 600) { |name| many[name] }
ensure
  raise hidden.shift if hidden.any?
end
cache.clear
expect({}, cache.read_multi(*kept.keys))
