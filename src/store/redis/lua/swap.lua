-- Writes activities, timers and outbox elements, if the versions are as expected. The first writes
-- are loose: each stands or falls alone. All the rest stands or falls together.
-- KEYS: meta, activities, queue, outbox, hours, index
-- ARGV: stamp; the numbers of guards, counts, writes, enqueues, dequeues, lists and unlists; those
--   of loose writes and of deletes; a count of swaps at which all versions were as expected, or '';
--   the expected versions, 8 bytes each; then guards (field, offset), counts (hour, change), writes
--   (field, value or '' to delete), enqueues (time, member), dequeues, lists (0, member), unlists,
--   outbox elements
-- Reply: the count of swaps, and the places of the stale writes from 0; or the error RESTAMPED or
--   OVERTAKEN
if restamped() then return redis.error_reply('RESTAMPED stamp') end
local count, loose, deletes = tonumber(ARGV[4]), tonumber(ARGV[9]), tonumber(ARGV[10])
local counts = 13 + 2 * ARGV[2]
local writes = counts + 2 * ARGV[3]
local enqueues = writes + 2 * count
local dequeues = enqueues + 2 * ARGV[5]
local lists = dequeues + ARGV[6]
local unlists = lists + 2 * ARGV[7]
local elements = unlists + ARGV[8]

for i = 13, counts - 1, 2 do
  if tonumber(call('HGET', KEYS[1], ARGV[i]) or '0') > tonumber(ARGV[i + 1]) then
    return redis.error_reply('OVERTAKEN offset')
  end
end

local swaps, stale, is_stale = call('HINCRBY', KEYS[2], '#', '1'), {}, {}
if swaps - 1 ~= tonumber(ARGV[11]) then
  local fields, expected, sub = {}, ARGV[12], string.sub
  for i = 1, count do fields[i] = ARGV[writes + 2 * i - 2] end
  local olds = get(KEYS[2], fields, 1, count)
  for i = 1, count do
    local expect, old = sub(expected, 8 * i - 7, 8 * i), olds[i]
    if expect ~= (old and sub(old, 1, 8) or '--absent') and expect ~= '-----any' then
      stale[#stale + 1], is_stale[i] = i - 1, true
    end
  end
end
local stands = not stale[1] or stale[#stale] < loose

if stale[1] or deletes > 0 then
  local set, delete = {}, {}
  for i = 1, stands and count or loose do
    local field, value = ARGV[writes + 2 * i - 2], ARGV[writes + 2 * i - 1]
    if not is_stale[i] and value == '' then
      delete[#delete + 1] = field
    elseif not is_stale[i] then
      set[#set + 1], set[#set + 2] = field, value
    end
  end
  each('HSET', KEYS[2], set, 1, #set)
  each('HDEL', KEYS[2], delete, 1, #delete)
else
  each('HSET', KEYS[2], ARGV, writes, enqueues - 1)
end

if stands then
  each('ZADD', KEYS[3], ARGV, enqueues, dequeues - 1)
  each('ZREM', KEYS[3], ARGV, dequeues, lists - 1)
  each('ZADD', KEYS[6], ARGV, lists, unlists - 1)
  each('ZREM', KEYS[6], ARGV, unlists, elements - 1)
  each('RPUSH', KEYS[4], ARGV, elements, #ARGV)
  for i = counts, writes - 1, 2 do
    call('HINCRBY', KEYS[1], 'waiting', ARGV[i + 1])
    if call('HINCRBY', KEYS[5], ARGV[i], ARGV[i + 1]) == 0 then call('HDEL', KEYS[5], ARGV[i]) end
  end
end
return { swaps, stale }
