-- Sets the token if asked to, then describes the shard.
-- KEYS: meta, inbox; to have them described, also every queue
-- ARGV: expected token ('' for none), new token or ''
-- Reply: meta's fields and values, the inbox's length, the earliest time in each queue, TIME.
--   The first is in MessagePack, since the client takes long over a reply of many parts.
if ARGV[2] ~= '' and (call('HGET', KEYS[1], TOKEN) or '') == ARGV[1] then
  call('HSET', KEYS[1], TOKEN, ARGV[2])
end
local due = {}
for i = 3, #KEYS do due[i - 2] = call('ZRANGE', KEYS[i], '0', '0', 'WITHSCORES')[2] or false end
return { cmsgpack.pack(call('HGETALL', KEYS[1])), call('LLEN', KEYS[2]), due, call('TIME') }
