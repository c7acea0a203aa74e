# frozen_string_literal: true

# The jobs of `sidekiq -r ./with_sidekiq.rb`. Run by itself, it enqueues them. Sidekiq reads REDIS_URL.
require "sidekiq"
require "sidekiq/api"
require_relative "rounds"

Redis.silence_deprecations = true
Redis.sadd_returns_boolean = false
Sidekiq.options[:poll_interval_average] = 0.2

class Report
  include Sidekiq::Worker

  def perform(number) = say("ran #{number}")
end

if $PROGRAM_NAME == __FILE__
  queue = Sidekiq::Queue.new
  repeat do |n|
    sleep 0.005 while queue.size >= 10
    (n % 5).zero? ? Report.perform_in(0.1, n) : Report.perform_async(n)
  end
end
