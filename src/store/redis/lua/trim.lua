-- Drops published outbox elements, and queues their activities to be forgotten.
-- KEYS: meta, outbox, history
-- ARGV: token, how many of all elements ever pushed are published, the last one's digest, the
--   time, then history (time, member)
-- Reply: nothing; or the error BADTOKEN
local meta = call('HMGET', KEYS[1], TOKEN, 'trimmed')
if meta[1] ~= ARGV[1] then return redis.error_reply('BADTOKEN token') end
local count = tonumber(ARGV[2]) - tonumber(meta[2] or '0')
if count > 0 then
  call('LTRIM', KEYS[2], count, '-1')
  call('HSET', KEYS[1], 'trimmed', ARGV[2], 'trimmed_digest', ARGV[3], 'trimmed_at', ARGV[4])
  each('ZADD', KEYS[3], ARGV, 5, #ARGV)
end
return {}
