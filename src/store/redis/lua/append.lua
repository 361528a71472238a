-- Adds entries to keys. An entry is a 4-byte length and that many bytes; entries that do not fit
-- in the key's value go to the spill set, and an empty entry at the value's start says so.
-- KEYS: meta, keys, spill, queue
-- ARGV: stamp, the largest value, a time and a member to enqueue (or '', ''), the fields, and for
--   each of them its new entries
-- Reply: each field's value before; or the error RESTAMPED
if restamped() then return redis.error_reply('RESTAMPED stamp') end
local SPILLED = '\0\0\0\0'
local largest, count = tonumber(ARGV[2]), (#ARGV - 4) / 2

local olds = get(KEYS[2], ARGV, 5, 4 + count)
local set, sets, spill, spills = {}, 0, {}, 0
for i = 1, count do
  local field, old, new = ARGV[4 + i], olds[i] or '', ARGV[4 + count + i]
  if #old + #new <= largest then
    set[sets + 1], set[sets + 2], sets = field, old .. new, sets + 2
  else
    local at = 1
    while at <= #new do
      local stop = at + 3 + struct.unpack('>I4', new, at)
      spill[spills + 1], spill[spills + 2], spills = '0', field .. string.sub(new, at + 4, stop), spills + 2
      at = stop + 1
    end
    if string.sub(old, 1, 4) ~= SPILLED then
      set[sets + 1], set[sets + 2], sets = field, SPILLED .. old, sets + 2
    end
  end
end

each('HSET', KEYS[2], set, 1, sets)
each('ZADD', KEYS[3], spill, 1, spills)
if ARGV[3] ~= '' then call('ZADD', KEYS[4], ARGV[3], ARGV[4]) end
return olds
