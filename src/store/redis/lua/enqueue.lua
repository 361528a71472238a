-- Adds a member to a queue.
-- KEYS: meta, queue
-- ARGV: stamp, time, member
-- Reply: nothing; or the error RESTAMPED
if restamped() then return redis.error_reply('RESTAMPED stamp') end
call('ZADD', KEYS[2], ARGV[2], ARGV[3])
return {}
