-- Adds a member to a queue.
-- KEYS: meta, queue
-- ARGV: token, time, member
-- Reply: nothing; or the error BADTOKEN
if token_changed() then return redis.error_reply('BADTOKEN token') end
call('ZADD', KEYS[2], ARGV[2], ARGV[3])
return {}
