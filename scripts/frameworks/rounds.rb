# frozen_string_literal: true

# What the Ruby programs share. integration/frameworks_test.go describes their output.
require "redis"

$stdout.sync = true

def say(line) = $stdout.write("#{line}\n")

def expect(want, got)
  raise "got #{got.inspect}, not #{want.inspect}" unless got == want
end

# Plays rounds until SIGTERM. Any error but TIMEOUT ends the program.
def repeat
  stopping = false
  trap("TERM") { stopping = true }
  (1..).each do |n|
    break if stopping

    yield n
    say "acknowledged #{n}"
  rescue Redis::CommandError => e
    raise unless e.message.start_with?("TIMEOUT")

    say "unknown #{n}: #{e.message}"
  end
end
