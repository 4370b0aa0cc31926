package key

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

const (
	maxRoundedDigits = 17
	maxPlainDigits   = 21
)

// decimal is the value 0.digits × 10^point. Its digits neither begin nor end with a zero.
type decimal struct {
	digits string
	point  int64
}

func canonicalNumber(literal string, exact bool) (json.Number, error) {
	magnitude, negative := strings.CutPrefix(literal, "-")
	d := parseDecimal(magnitude)
	if d.digits == "" {
		return "0", nil
	}
	// Not the literal, because ParseFloat misreads a long run of zeros that an exponent makes up for.
	double, err := strconv.ParseFloat(fmt.Sprintf("0.%se%d", d.digits, d.point), 64)
	if err != nil || double == 0 {
		return "", errUnsafe
	}
	if !exact && !d.isPlainInteger() && len(d.digits) <= maxRoundedDigits {
		d = parseDecimal(strconv.FormatFloat(double, 'e', -1, 64))
	}
	if negative {
		return json.Number("-" + d.String()), nil
	}
	return json.Number(d.String()), nil
}

func parseDecimal(magnitude string) decimal {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(magnitude), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	// The only possible error is one of range. The result then saturates, far beyond any double.
	power, _ := strconv.ParseInt(cmp.Or(exponent, "0"), 10, 48)
	return decimal{strings.TrimRight(digits, "0"), int64(len(digits)-len(fraction)) + power}
}

func (d decimal) isPlainInteger() bool {
	return int64(len(d.digits)) <= d.point && d.point <= maxPlainDigits
}

// String lays the digits out as ECMAScript's Number::toString does.
func (d decimal) String() string {
	switch {
	case d.isPlainInteger():
		return d.digits + strings.Repeat("0", int(d.point)-len(d.digits))
	case 0 < d.point && d.point <= maxPlainDigits:
		return d.digits[:d.point] + "." + d.digits[d.point:]
	case -6 < d.point && d.point <= 0:
		return "0." + strings.Repeat("0", int(-d.point)) + d.digits
	default:
		return fmt.Sprintf("%se%+d", strings.TrimSuffix(d.digits[:1]+"."+d.digits[1:], "."), d.point-1)
	}
}
