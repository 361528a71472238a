-- Writes activities, timers and outbox elements, if the versions are as expected. Each of the first
-- `independent` writes succeeds or fails alone. All the rest succeeds or fails together.
-- KEYS: meta, activities, queue, outbox, hours, index, commands
-- ARGV: token, a JSON header, the version that each write expects (8 bytes each), then the sections
--   below in order, then outbox elements. The header gives the number of items in each section:
--     guards     all fields, then all offsets: fail if a field of meta is past its offset
--     hours      hour, change: add to the count of activities that wait since that hour
--     writes     field, value: set a field of activities, or delete it if the value is ''
--     enqueues   time, member: add to the queue
--     dequeues   member: remove from the queue
--     lists      0, member: add to the index
--     unlists    member: remove from the index
--     shares     count's field, change, data's field, data: keep the data while its count is above 0
--   It also has `independent`, the number of `deletes` among the writes, `counts`: 1 or 0 to add to
--   the count of swaps, and `as_of`: null, or a count at which all versions were as expected. With
--   `queued_at`, it fails unless commands has a member with that time or an earlier one.
-- Reply: the count of swaps, and the places of the stale writes from 0; or the error BADTOKEN or
--   OVERTAKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
local META, ACTIVITIES, QUEUE, OUTBOX, HOURS, INDEX, COMMANDS = unpack(KEYS)
local header, versions = cjson.decode(ARGV[2]), ARGV[3]
local count, independent = header.writes, header.independent

-- Where each section starts in ARGV.
local guards = 4
local hours = guards + 2 * header.guards
local writes = hours + 2 * header.hours
local enqueues = writes + 2 * header.writes
local dequeues = enqueues + 2 * header.enqueues
local lists = dequeues + header.dequeues
local unlists = lists + 2 * header.lists
local shares = unlists + header.unlists
local elements = shares + 4 * header.shares

for i, saved in ipairs(get(META, ARGV, guards, guards + header.guards - 1)) do
  if saved and tonumber(saved) > tonumber(ARGV[guards + header.guards + i - 1]) then
    return redis.error_reply('OVERTAKEN offset')
  end
end
if header.queued_at and not call('ZRANGEBYSCORE', COMMANDS, '-inf', header.queued_at, 'LIMIT', 0, 1)[1] then
  return redis.error_reply('OVERTAKEN command')
end

local swaps, stale, is_stale = call('HINCRBY', ACTIVITIES, '#', header.counts), {}, {}
if swaps - header.counts ~= header.as_of then
  local fields, sub = {}, string.sub
  for i = 1, count do fields[i] = ARGV[writes + 2 * i - 2] end
  for first = 1, count, CHUNK do
    local last = math.min(first + CHUNK - 1, count)
    local olds = get(ACTIVITIES, fields, first, last)
    -- A value without a version may be shorter than one.
    for i = 1, #olds do
      if not olds[i] or #olds[i] < 8 then olds[i] = '--absent' end
    end
    -- Each string that Lua makes is costly, so the versions are compared together first.
    local found = struct.pack(string.rep('c8', #olds), unpack(olds))
    if found ~= sub(versions, 8 * first - 7, 8 * last) then
      for i = first, last do
        local expect = sub(versions, 8 * i - 7, 8 * i)
        if expect ~= sub(olds[i - first + 1], 1, 8) and expect ~= '-----any' then
          stale[#stale + 1], is_stale[i] = i - 1, true
        end
      end
    end
  end
end
local stands = not stale[1] or stale[#stale] < independent

if stale[1] or header.deletes > 0 then
  local set, delete = {}, {}
  for i = 1, stands and count or independent do
    local field, value = ARGV[writes + 2 * i - 2], ARGV[writes + 2 * i - 1]
    if not is_stale[i] and value == '' then
      delete[#delete + 1] = field
    elseif not is_stale[i] then
      set[#set + 1], set[#set + 2] = field, value
    end
  end
  each('HSET', ACTIVITIES, set, 1, #set)
  each('HDEL', ACTIVITIES, delete, 1, #delete)
else
  each('HSET', ACTIVITIES, ARGV, writes, enqueues - 1)
end

if stands then
  each('ZADD', QUEUE, ARGV, enqueues, dequeues - 1)
  each('ZREM', QUEUE, ARGV, dequeues, lists - 1)
  each('ZADD', INDEX, ARGV, lists, unlists - 1)
  each('ZREM', INDEX, ARGV, unlists, shares - 1)
  for i = shares, elements - 1, 4 do
    local marks = call('HINCRBY', ACTIVITIES, ARGV[i], ARGV[i + 1])
    if marks <= 0 then
      call('HDEL', ACTIVITIES, ARGV[i], ARGV[i + 2])
    elseif marks == tonumber(ARGV[i + 1]) then
      call('HSET', ACTIVITIES, ARGV[i + 2], ARGV[i + 3])
    end
  end
  each('RPUSH', OUTBOX, ARGV, elements, #ARGV)
  for i = hours, writes - 1, 2 do
    call('HINCRBY', META, 'waiting', ARGV[i + 1])
    if call('HINCRBY', HOURS, ARGV[i], ARGV[i + 1]) == 0 then call('HDEL', HOURS, ARGV[i]) end
  end
end
return { swaps, stale }
