"""The Lua that runs in Redis. Each `%(name)` is filled in when a script is loaded."""

_NUMBER = """
local function number(bytes, first, last)
    local value = 0
    for i = first, last do value = value * 256 + string.byte(bytes, i) end
    return value
end
"""

# ARGV: a bound before which only the last few entries are needed; one after which they are from the future;
# the `reading` that the entries are from, or '' for turns; a bound before which all have expired;
# then the entries. Gives how many entries the history has, or 0 if it has lost any.
ADD = (
    _NUMBER
    + """
local key, trimmed, future, reading = KEYS[1], '%(trimmed)s', ARGV[2], ARGV[3]
local origin = redis.call('ZRANGEBYLEX', key, '-', '[' .. trimmed)[1]
if redis.call('ZREMRANGEBYLEX', key, '(' .. trimmed, '(' .. ARGV[4]) > 0 then
    if origin then redis.call('ZREM', key, origin) end
    origin = trimmed:sub(1, 16) .. ARGV[4]  -- They may only look old, by a clock that was slow.
    redis.call('ZADD', key, 0, origin)
end
local first_kept = origin == trimmed and redis.call('ZRANGE', key, 1, 1)[1]
-- A tombstone also deletes what precedes it but comes late, from a worker that was replaced.
local tombstone = origin and origin ~= trimmed and origin
local forgotten = tombstone and reading ~= '' and tombstone:sub(31) == reading and number(tombstone, 25, 30)
for i = 5, #ARGV do
    if not forgotten or number(ARGV[i], 11, 16) > forgotten then redis.call('ZADD', key, '0', ARGV[i]) end
end
if tombstone and reading == '' then
    redis.call('ZREMRANGEBYLEX', key, '(' .. trimmed, '(' .. tombstone:sub(17, 24))
end
redis.call('EXPIRE', key, '%(ttl)d')
-- Among trimmed entries, a late one might not be the latest. But a clock that ran ahead may be put right.
if first_kept then
    local since = number(first_kept, 1, 8) > number(future, 1, 8) and future or trimmed
    redis.call('ZREMRANGEBYLEX', key, '(' .. since, '(' .. first_kept)
end
local size = redis.call('ZCARD', key)
if size > %(kept)d then
    local most = math.max(%(kept)d, math.min(%(most)d, math.floor(%(most_bytes)d / #ARGV[#ARGV])))
    local unneeded = redis.call('ZLEXCOUNT', key, '-', '(' .. ARGV[1]) - %(lead)d
    local surplus = math.max(math.min(size - %(kept)d, unneeded), size - most)
    if surplus > 1 then
        redis.call('ZREMRANGEBYRANK', key, 0, surplus - 1)
        redis.call('ZADD', key, 0, trimmed)
        return 0
    end
end
return origin and 0 or size
"""
)

# ARGV: the tombstone's origin, which replaces the history unless it or a later one already has.
FORGET = (
    _NUMBER
    + """
local key, new = KEYS[1], ARGV[1]
local old = redis.call('ZRANGEBYLEX', key, '-', '(%(trimmed)s')[1]
if old and old:sub(31) == new:sub(31) and number(old, 25, 30) >= number(new, 25, 30) then return end
redis.call('DEL', key)
redis.call('ZADD', key, 0, new)
redis.call('EXPIRE', key, '%(ttl)d')
"""
)

# ARGV: two bounds, and how many more entries to give on each side of them.
READ = """
local key, since, till, reach = KEYS[1], '(' .. ARGV[1], '(' .. ARGV[2], tonumber(ARGV[3])
local first = math.max(0, redis.call('ZLEXCOUNT', key, '-', since) - reach)
return redis.call('ZRANGE', key, first, redis.call('ZLEXCOUNT', key, '-', till) + reach - 1)
"""

_FIGURE = """
local function figure(section, name)
    local info = redis.pcall('INFO', section)  -- Not every server or user allows it.
    return type(info) == 'string' and tonumber(string.match(info, '\\n' .. name .. ':([0-9]+)'))
end
"""

# ARGV: an epoch to use if there is none, the time to live, the time, and any cluster's fingerprint.
ATTACH = (
    _FIGURE
    + """
if (redis.call('HGET', KEYS[1], 'shards') or '') ~= ARGV[4] then
    redis.call('DEL', KEYS[1])
    redis.call('HSET', KEYS[1], 'shards', ARGV[4])
end
redis.call('HSETNX', KEYS[1], 'epoch', ARGV[1])
redis.call('HSETNX', KEYS[1], 'began', ARGV[3])
redis.call('HSETNX', KEYS[1], 'changes', 0)
redis.call('HSETNX', KEYS[1], 'evictions', figure('stats', 'evicted_keys') or 0)
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('HGETALL', KEYS[1])
"""
)

# ARGV: the time. Notes any eviction. Once there is room again it ends the epoch, so that all is read anew.
INSPECT = (
    _FIGURE
    + """
local evictions, noted = figure('stats', 'evicted_keys'), redis.call('HGET', KEYS[1], 'evictions')
if evictions and noted and evictions ~= tonumber(noted) then
    redis.call('HSET', KEYS[1], 'evictions', evictions)
    if evictions > 0 then redis.call('HSET', KEYS[1], 'evicted-at', ARGV[1]) end
elseif evictions and redis.call('HEXISTS', KEYS[1], 'evicted-at') == 1 then
    local limit, used = figure('memory', 'maxmemory'), figure('memory', 'used_memory')
    if limit == 0 or (limit and used and 2 * used < limit) then redis.call('DEL', KEYS[1]) end
end
return redis.call('HGETALL', KEYS[1])
"""
)

# ARGV: the epoch; then each field, the value that it must still have and its new value.
# Gives 0 if a check fails.
MARK = """
if redis.call('HGET', KEYS[1], 'epoch') ~= ARGV[1] then return 0 end
for i = 2, #ARGV, 3 do
    if (redis.call('HGET', KEYS[1], ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
end
return 1
"""

# ARGV: the epoch, the time to live, the changes already seen, and the number of fields to set; then each
# field, the value that it must still have ('' for any) and its new value; then the new changes.
# Gives the hash and others' unseen changes, which are missing if too old; or nothing if a check fails.
EXCHANGE = """
local progress, changes, last = KEYS[1], KEYS[2], 4 + 3 * tonumber(ARGV[4])
if redis.call('HGET', progress, 'epoch') ~= ARGV[1] then return {} end
local unseen = tonumber(redis.call('HGET', progress, 'changes')) - tonumber(ARGV[3])
if unseen < 0 then return {} end
for i = 5, last, 3 do
    if ARGV[i + 1] ~= '' and redis.call('HGET', progress, ARGV[i]) ~= ARGV[i + 1] then return {} end
end
local news = unseen > 0 and redis.call('LRANGE', changes, -unseen, -1) or {}
for i = last + 1, #ARGV do redis.call('RPUSH', changes, ARGV[i]) end
redis.call('LTRIM', changes, -%(changes)d, -1)
redis.call('HINCRBY', progress, 'changes', #ARGV - last)
for i = 5, last, 3 do redis.call('HSET', progress, ARGV[i], ARGV[i + 2]) end
redis.call('EXPIRE', progress, ARGV[2])
if #ARGV > last then redis.call('EXPIRE', changes, ARGV[2]) end
return {redis.call('HGETALL', progress), news, unseen - #news}
"""

# Loses the list of changes, with the ids in it. Every worker then finds one missing, and drops its copies.
DROP_COPIES = """
redis.call('DEL', KEYS[2])
if redis.call('HEXISTS', KEYS[1], 'changes') == 1 then redis.call('HINCRBY', KEYS[1], 'changes', 1) end
"""

# ARGV: a token to use if there is none, and the time to live.
WITNESS = """
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('EXPIRE', KEYS[1], ARGV[2])
local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
return redis.call('GET', KEYS[1]) .. run .. string.match(redis.call('INFO', 'stats'), 'evicted_keys:(%d+)')
"""

# Calls each command that a worker needs, on a key that it leaves empty. Deleting comes first, since a full
# server lets a script that has begun to write go on.
REHEARSE = """
local key = KEYS[1]
redis.call('TIME')
for _, call in ipairs({
    {'DEL'}, {'GET'}, {'EXPIRE', 1}, {'SET', 0, 'XX'}, {'ZCARD'}, {'ZRANGE', 0, 0}, {'ZREM', 0},
    {'ZADD', 'XX', 0, 0}, {'ZRANGEBYLEX', '-', '+'}, {'ZLEXCOUNT', '-', '+'}, {'ZREMRANGEBYLEX', '-', '+'},
    {'ZREMRANGEBYRANK', 0, 0}, {'LRANGE', 0, 0}, {'RPUSH', 0}, {'LTRIM', 1, 0}, {'HGET', 0}, {'HMGET', 0},
    {'HGETALL'}, {'HSET', 0, 0}, {'HSETNX', 0, 0}, {'HINCRBY', 0, 0}, {'HEXISTS', 0}, {'HDEL', 0},
}) do redis.call(call[1], key, unpack(call, 2)) end
"""
