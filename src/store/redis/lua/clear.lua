-- Deletes a shard, if it has the token.
-- KEYS: meta, and every other key of the shard
-- ARGV: token
-- Reply: nothing; or the error NOPERM, whatever the token, so that a caller can ask beforehand
if not redis.acl_check_cmd('UNLINK', KEYS[1]) then return redis.error_reply('NOPERM unlink') end
if not token_changed() then call('UNLINK', unpack(KEYS)) end
return {}
