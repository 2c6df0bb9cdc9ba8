-- For wrk: posts the file that its argument names, and prints the number of requests, the seconds
-- that they took, p99 in seconds, and the number of failures.

function init(arguments)
  wrk.method = "POST"
  wrk.body = assert(io.open(arguments[1], "rb")):read("*a")
end

function done(summary, latency)
  local failures = 0
  for _, count in pairs(summary.errors) do
    failures = failures + count
  end
  print(summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e6, failures)
end
