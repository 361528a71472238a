-- Removes from keys the entries that are 'H' and a 6-byte time before a bound, and dequeues the
-- members that listed those keys.
-- KEYS: meta, keys, spill, queue
-- ARGV: token, the bound as the start of such an entry, the number of fields, fields, members
-- Reply: nothing; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
local TIMED, bound = struct.unpack('>BI6', ARGV[2])
local last = 3 + tonumber(ARGV[3])

local function keep(_, packed)
  local kept, at = '', 1
  while at <= #packed do
    local size, kind = length('>I4B', packed, at)
    if kind ~= TIMED or struct.unpack('>I6', packed, at + 5) >= bound then
      kept = kept .. sub(packed, at, at + 3 + size)
    end
    at = at + 4 + size
  end
  return kept
end

local function unspill(_, field)
  call('ZREMRANGEBYLEX', KEYS[3], '[' .. field .. 'H', '(' .. field .. ARGV[2])
end

prune(4, last, keep, unspill)
each('ZREM', KEYS[4], ARGV, last + 1, #ARGV)
return {}
