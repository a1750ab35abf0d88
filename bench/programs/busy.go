// Computes until it is ended, and writes a byte for each small unit of work.
package main

import (
	"encoding/json"
	"os"
	"sort"
	"time"
)

type order struct {
	Number int
	Placed time.Time
}

func main() {
	for {
		orders := make([]order, 100)
		for i := range orders {
			orders[i] = order{i * 7919 % 101, time.Now()}
		}
		sort.Slice(orders, func(i, j int) bool { return orders[i].Number < orders[j].Number })
		text, _ := json.Marshal(orders)
		json.Unmarshal(text, &orders)
		os.Stdout.Write(text[:1])
	}
}
