-- Writes activities, timers and outbox elements together, if every version is as expected.
-- KEYS: meta, activities, queue, outbox, hours, index
-- ARGV: stamp; the numbers of guards, writes, enqueues, dequeues, counts, lists and unlists; the
--   expected versions, 8 bytes each; then guards (field, offset), counts (hour, change), the
--   writes' fields, their values ('' deletes), enqueues (time, member), dequeues, lists
--   (0, member), unlists, outbox elements
-- Reply: the places of the stale writes, from 0; or the error RESTAMPED or OVERTAKEN
if restamped() then return redis.error_reply('RESTAMPED stamp') end
local count, expected, sub = tonumber(ARGV[3]), ARGV[9], string.sub
local counts = 10 + 2 * tonumber(ARGV[2])
local fields = counts + 2 * tonumber(ARGV[6])
local values = fields + count
local enqueues = values + count
local dequeues = enqueues + 2 * tonumber(ARGV[4])
local lists = dequeues + tonumber(ARGV[5])
local unlists = lists + 2 * tonumber(ARGV[7])
local elements = unlists + tonumber(ARGV[8])

for i = 10, counts - 1, 2 do
  if tonumber(call('HGET', KEYS[1], ARGV[i]) or '0') > tonumber(ARGV[i + 1]) then
    return redis.error_reply('OVERTAKEN offset')
  end
end

local olds = get(KEYS[2], ARGV, fields, values - 1)
local stale, set, sets, delete = {}, {}, 0, {}
for i = 1, count do
  local expect, old, value = sub(expected, 8 * i - 7, 8 * i), olds[i], ARGV[values + i - 1]
  if expect ~= (old and sub(old, 1, 8) or '--absent') and expect ~= '-----any' then
    stale[#stale + 1] = i - 1
  elseif value == '' then
    delete[#delete + 1] = ARGV[fields + i - 1]
  else
    set[sets + 1], set[sets + 2], sets = ARGV[fields + i - 1], value, sets + 2
  end
end
if #stale > 0 then return stale end

each('HSET', KEYS[2], set, 1, sets)
each('HDEL', KEYS[2], delete, 1, #delete)
each('ZADD', KEYS[3], ARGV, enqueues, dequeues - 1)
each('ZREM', KEYS[3], ARGV, dequeues, lists - 1)
each('ZADD', KEYS[6], ARGV, lists, unlists - 1)
each('ZREM', KEYS[6], ARGV, unlists, elements - 1)
each('RPUSH', KEYS[4], ARGV, elements, #ARGV)
for i = counts, fields - 1, 2 do
  call('HINCRBY', KEYS[1], 'waiting', ARGV[i + 1])
  if call('HINCRBY', KEYS[5], ARGV[i], ARGV[i + 1]) == 0 then call('HDEL', KEYS[5], ARGV[i]) end
end
return stale
