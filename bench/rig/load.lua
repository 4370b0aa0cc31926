-- For wrk. Arguments: a whole request, in which twelve # stand for its number, and how many numbers there are.
-- Output: a last line of JSON, which `load.ts` reads.

local format, count
local number = -1

function init(args)
  format = args[1]:gsub("%%", "%%%%"):gsub(("#"):rep(12), "%%012d")
  count = tonumber(args[2])
end

function request()
  number = (number + 1) % count
  return format:format(number, number)
end

function done(summary, latency)
  local errors = summary.errors
  print(('{"answers":%d,"us":%d,"p50Us":%d,"p99Us":%d,"refused":%d,"broken":%d}'):format(
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
